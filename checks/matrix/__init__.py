"""What is published, which cells exist, and what each should get."""
