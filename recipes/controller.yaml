# SmolLM2-135M is taught column sums with checks and corrections, and RL then tunes that controller.
model: HuggingFaceTB/SmolLM2-135M
task: {name: arithmetic, digits: [2, 3]}
prompt: {style: scratchpad}
traces: {style: compact, slips: 0.1, checks: 0.15}
sampling: {max_tokens: 80}
eval: {problems: 60, samples: 8, reach: false, fair: false, base_tries: 0}
stages:
  cold-start: {kind: sft, train: {steps: 80, prompts: 4, lr: 2.0e-4, warmup_steps: 5, schedule: linear, save_every: 80}}
  rl: {train: {steps: 20, prompts: 4, samples: 8, lr: 2.0e-5}}
