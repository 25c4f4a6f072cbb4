# RL straight on SmolLM2-135M, with the think template and rewards for accuracy and format.
model: HuggingFaceTB/SmolLM2-135M
task: {name: arithmetic, digits: [1, 2]}
prompt:
  style: r1-zero
  # With no example of the tags, this base never earns a reward.
  template: |-
    A User asks a question and an Assistant solves it. The Assistant thinks first, and then answers.
    User: 3 + 4
    Assistant: <think> 3 + 4 = 7 </think> <answer> 7 </answer>
    User: {problem}
    Assistant: <think>
sampling: {max_tokens: 28}
reward: {format: 0.2}
train: {steps: 30, prompts: 4, samples: 12, lr: 2.0e-5}
eval: {problems: 60, samples: 8, reach: false, fair: true}
