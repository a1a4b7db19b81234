"""The camera, the renderer and the simulators, each for a batch of agents."""
