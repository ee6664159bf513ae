# Stage 1 alone: train the rough network on the labels that the clicks give.
# It takes any top-level setting or part of all.yaml.
stages: [rough]
device: auto
imports: ["$import boxnet", "$import boxnet.scripts"]
config: $boxnet.scripts.check_settings('rough')
initialize: ["@config"]
run: ["$@config.run_over('all')"]
