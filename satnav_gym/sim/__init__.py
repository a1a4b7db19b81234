"""Simulators for a batch of agents: the backend protocol, SatSim and external simulators."""
