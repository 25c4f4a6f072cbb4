# GRPO on mixed arithmetic, and on addition tested at an unseen length. Three seeds, to k = 256.
model: HuggingFaceTB/SmolLM2-135M
seeds: [0, 1, 2]
task: {name: arithmetic}
prompt: {style: few-shot}
sampling: {max_tokens: 8, stop: ["\n"]}
train: {prompts: 8, samples: 16, lr: 2.0e-5, save_every: 100}
eval: {samples: 256}
controls: {resample: true}
arms:
  mixed:
    task: {operations: ["+", "-", "*"], digits: [2]}
    train: {steps: 30}
    eval: {problems: 120}
  addition:
    task: {operations: ["+"], digits: [2, 3], test_digits: [4]}
    train: {steps: 50}
    eval: {problems: 40}
