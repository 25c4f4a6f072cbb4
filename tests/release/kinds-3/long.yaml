# A comparison with a sampled search, importance sampling and extra samples of the base.
task: {name: arithmetic, digits: 1, size: 40}
prompt: {template: "{problem} ="}
sampling: {max_tokens: 17}
eval: {problems: 8, samples: 4, temperature: 1.0, fair_problems: 2, fair_temperatures: [1.0]}
