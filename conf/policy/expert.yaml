_target_: satnav_gym.evaluation.ExpertPolicy
