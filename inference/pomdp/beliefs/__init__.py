"""Beliefs about the hidden state: the exact filter, the particle filter, and the belief MDP."""
