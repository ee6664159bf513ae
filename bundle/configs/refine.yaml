# Stage 2 alone: train the boundary network, search for each object's boundary, and write the masks.
# It takes any top-level setting or part of all.yaml.
stages: [refine]
device: auto
imports: ["$import boxnet", "$import boxnet.scripts"]
config: $boxnet.scripts.check_settings('refine')
initialize: ["@config"]
run: ["$@config.run_over('all')"]
