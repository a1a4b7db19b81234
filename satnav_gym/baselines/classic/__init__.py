"""Seq2Seq and CMA: the models, their trainer, and the policy that runs their checkpoints."""
