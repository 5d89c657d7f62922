#include "ebb/daemon/registry.hpp"

#include "ebb/probes/dask.hpp"
#include "ebb/probes/slurm.hpp"
#include "ebb/scalers/command.hpp"
#include "ebb/scalers/process.hpp"

namespace ebb::daemon {

const policy::Schema& schema() {
  static const policy::Schema types{
      .probes =
          {
              {"dask", probes::read_dask_probe},
              {"slurm", probes::read_slurm_probe},
          },
      .scalers =
          {
              {"command", scalers::read_command_scaler},
              {"process", scalers::read_process_scaler},
          },
  };
  return types;
}

}  // namespace ebb::daemon
