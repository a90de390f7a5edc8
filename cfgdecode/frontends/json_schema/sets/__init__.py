"""What a schema means: sets of JSON values, and exact arithmetic on them."""
