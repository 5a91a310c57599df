"""The search that holomorphy, growth and identity share, and the explanation of what it finds."""
