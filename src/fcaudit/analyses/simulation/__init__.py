"""The `simulate` command: a replay of the orders that each forecast would have caused."""
