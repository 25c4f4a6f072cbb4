# As `aha`, on SmolLM2-135M, which ends below where the teaching had been.
model: HuggingFaceTB/SmolLM2-135M
seeds: [1, 2, 3]
task: {name: countdown, operands: [3], operations: ["+", "-"], max_number: 12}
prompt: {style: scratchpad}
traces: {tag: think, style: compact, paths: untried, retries: 1.0}
sampling: {max_tokens: 200}
train: {prompts: 4, save_every: 1000}
eval: {problems: 120, samples: 2, temperature: 1.0, top_p: 1.0, reach: false, fair: false, base_tries: 0}
stages:
  # Every try is checked here, so that the check is reliable. All seeds share both SFT stages.
  cold-start:
    kind: sft
    seed: 0
    traces.checks: 1.0
    sft.data: {draws: 2}
    train: {steps: 190, lr: 2.0e-4, warmup_steps: 10, schedule: linear}
  # Two traces in five check their tries. The others answer with their first guess.
  rare-checks:
    kind: sft
    seed: 0
    sft.data: [{examples: 80, traces: {checks: 1.0}}, {examples: 120, traces: {checks: 0.0}}]
    train: {steps: 50, lr: 5.0e-5, schedule: linear}
  rl:
    train: {algorithm: dr-grpo, steps: 8, prompts: 8, samples: 4, lr: 1.5e-5}
