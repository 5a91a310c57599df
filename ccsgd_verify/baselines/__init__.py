"""The methods that CCSGD is compared with, each as an update that SGD can follow."""
