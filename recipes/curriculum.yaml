# Can RL reach sums that the base does not, one digit at a time? The recipe pretrains the base.
model: new
new: {layers: 3, width: 64}
seeds: [1, 2, 3]
task: {name: arithmetic, digits: [4, 5, 6, 7], test_digits: [6, 7], size: 8000}
prompt: {style: scratchpad}
traces: {tag: think, style: compact}
sampling: {max_tokens: 96, batch_tokens: 200000}
train: {optimizer: muon, prompts: 16, save_every: 2000, batch_tokens: 4096}
eval: {problems: 120, samples: 64, reach: false}
stages:
  # All that the base ever sees: many short sums, a few of 5 and 6 digits, and none of 7.
  pretrain:
    kind: sft
    seed: 0
    sft.data:
      - {task: {name: arithmetic, digits: [1, 2, 3, 4], size: 15000}}
      - {task: {name: arithmetic, digits: [5], size: 800}}
      - {task: {name: arithmetic, digits: [6], size: 200}}
    train: {steps: 1000, lr: 1.0e-2, warmup_steps: 30, schedule: linear}
    eval.samples: 2
  rl:
    train: {algorithm: dr-grpo, curriculum: true, steps: 200, samples: 16, lr: 3.0e-4}
    eval.fair: true
