# One model on a suite of benchmarks, for `rlvr eval`.
model: trained
prompt: {template: "{problem} ="}
sampling: {max_tokens: 6}
eval: {problems: 4, samples: 8, temperature: 1.0}
benchmarks:
  Sums: {name: arithmetic, digits: 1, size: 40}
  Two digits: {name: arithmetic, digits: 2, size: 40}
