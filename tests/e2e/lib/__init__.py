"""What the end-to-end tests share. Start with harness.py."""
