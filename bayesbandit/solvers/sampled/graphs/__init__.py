"""Policy graphs of sampled solutions: made from a stand-in table, followed and drawn."""
