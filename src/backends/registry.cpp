#include "ebb/backends/registry.hpp"

#include "backends/users/users.hpp"
#include "command/command.hpp"
#include "dask/dask.hpp"
#include "ec2/ec2.hpp"
#include "kubernetes/kubernetes.hpp"
#include "process/process.hpp"
#include "slurm/slurm.hpp"

namespace ebb::backends {

const Registry& registry() {
  static const Registry all = [] {
    Registry made;
    command::add_to(made);
    process::add_to(made);
    ec2::add_to(made);
    slurm::add_to(made);
    dask::add_to(made);
    // These extend Dask's probe.
    kube::add_to(made);
    users::add_to(made);
    return made;
  }();
  return all;
}

}  // namespace ebb::backends
