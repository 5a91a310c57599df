"""The claims, and how they are judged. ``suites`` says which checks each kind of subject gets."""
