# A model behind an OpenAI-compatible server. The key, if it needs one, is read from OPENAI_API_KEY.
_target_: satnav_gym.evaluation.OpenAIPolicy
base_url: ???
model: ???
model_dir: null
concurrency: 8
temperature: 0.0
max_tokens: 1024
image_format: jpeg
extra_body: {}
timeout_s: 300
max_retries: 8
