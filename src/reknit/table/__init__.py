"""What a table means: column kinds, the schema, rules, and the numbers that methods see."""
