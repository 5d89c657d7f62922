# Scales, protects and cleans up every Dask cluster that appears in some namespaces.
pools:
  tenants:
    probe:
      type: dask
      discover:
        kubeconfig: kubeconfig
        namespaces: [team-a, team-b]
      give_up_after: 1h          # delete a cluster whose scheduler has crashed for good, or never came up
    scaler: {type: kubernetes}   # workers come from each DaskCluster's own spec
    max: 400                     # for all clusters together
    max_per_cluster: 10
    shapes:
      default: {cores: 2, memory: 8GiB}
    cleanup:
      idle: 30m                  # with a client connected, four times as long
      stuck: 4h
    allow: {max: 40, cores: 8, memory: 64GiB, cleanup_idle: 8h}   # the most that owners may ask for
