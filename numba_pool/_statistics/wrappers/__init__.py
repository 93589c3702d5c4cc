"""Libraries that wrap an array in labels: taking the wrapper off, and putting it back."""
