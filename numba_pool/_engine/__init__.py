"""The path of a call: describe its arrays, plan it, and run the plan. Start at `call`."""
