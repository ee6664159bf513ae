# Stage 3 alone: train the fine network on the refined masks, and write the trained bundle.
# It takes any top-level setting or part of all.yaml.
stages: [fine]
device: auto
imports: ["$import boxnet", "$import boxnet.scripts"]
config: $boxnet.scripts.check_settings('fine')
initialize: ["@config"]
run: ["$@config.run_over('all')"]
