#include "ebb/daemon/registry.hpp"

#include "ebb/discovery/discovery.hpp"
#include "ebb/probes/dask.hpp"
#include "ebb/probes/slurm.hpp"
#include "ebb/scalers/command.hpp"
#include "ebb/scalers/kubernetes.hpp"
#include "ebb/scalers/process.hpp"
#include "ebb/scalers/slurm_job.hpp"

namespace ebb::daemon {

namespace {

std::shared_ptr<policy::ProbeSettings> read_dask(policy::Section& section, const policy::Pool& pool) {
  return section["discover"] ? discovery::read_dask_discovery(section, pool)
                             : probes::read_dask_probe(section, pool);
}

}  // namespace

const policy::Schema& schema() {
  static const policy::Schema types{
      .probes =
          {
              {"dask", read_dask},
              {"slurm", probes::read_slurm_probe},
          },
      .scalers =
          {
              {"command", scalers::read_command_scaler},
              {"kubernetes", scalers::read_kubernetes_scaler},
              {"process", scalers::read_process_scaler},
              {"slurm_job", scalers::read_slurm_job_scaler},
          },
  };
  return types;
}

}  // namespace ebb::daemon
