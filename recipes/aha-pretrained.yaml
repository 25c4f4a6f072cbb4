# As `aha`, on a pretrained model: a cold start teaches checks, and RL on the outcome uses them more.
model: HuggingFaceTB/SmolLM2-135M
seeds: [1, 2, 3]
task: {name: countdown, operands: [3], operations: ["+", "-"], max_number: 12}
prompt: {style: scratchpad}
traces: {tag: think, style: compact, paths: blind, retries: 1.0}
sampling: {max_tokens: 240}
train: {prompts: 4, save_every: 1000}
eval: {problems: 100, samples: 2, temperature: 1.0, top_p: 1.0, reach: false}
stages:
  # Half of the tries are checked. All seeds share this model.
  cold-start:
    kind: sft
    seed: 0
    traces.checks: 0.5
    sft.data: {draws: 2}
    train: {steps: 200, lr: 3.0e-4, warmup_steps: 10, schedule: linear}
  rl:
    train: {algorithm: dr-grpo, steps: 12, samples: 8, lr: 3.0e-5}
