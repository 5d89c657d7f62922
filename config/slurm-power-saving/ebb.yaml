# Slurm's own power saving goes on starting nodes. ebb keeps some warm, powers idle ones down, and holds it to max.
pools:
  batch:
    probe: {type: slurm, power_saving: true}
    max: 20
    spare: 2
    shapes:
      small: {nodes: "small-[1-20]", price: 0.08}
