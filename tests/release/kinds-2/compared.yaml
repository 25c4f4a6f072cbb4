# For `rlvr compare`: benchmarks, and responses so long that the search samples.
prompt: {template: "{problem} ="}
sampling: {max_tokens: 17}
eval: {problems: 6, samples: 8, temperature: 1.0, fair_problems: 2, fair_temperatures: [1.0]}
report: {labels: [Before, After]}
benchmarks:
  Sums: {name: arithmetic, digits: 1, size: 40}
  Mine: {path: mine.jsonl}
