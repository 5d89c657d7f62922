#include "ebb/daemon/state_dir.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ebb/io/service.hpp"
#include "ebb/model/failure.hpp"

namespace ebb::daemon {
namespace fs = std::filesystem;

StateDir::StateDir(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  if (create_directories(path_, error)) {
    permissions(path_, fs::perms::owner_all | fs::perms::group_read | fs::perms::group_exec, error);
  }
  if (error) throw Failure("cannot create the state directory {}: {}", path_.string(), error.message());
  lock_ = io::Descriptor(io::checked(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                                     "cannot open " + path_.string()));
  // A daemon that was killed a moment ago may not have let go yet.
  for (const Instant deadline = io::now() + 500ms; ::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0;
       ::usleep(10'000)) {
    if (io::now() > deadline) throw Failure("another ebb is already running on {}", path_.string());
  }
}

bool StateDir::intact() const {
  struct stat held{};
  struct stat named{};
  return ::fstat(lock_.get(), &held) == 0 && ::stat(path_.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino && held.st_dev == named.st_dev;
}

std::string default_owner() {
  if (fs::exists("/var/run/secrets/kubernetes.io/serviceaccount")) {
    throw Failure("in a pod the policy must give a `name`, because the host name changes with each pod");
  }
  return io::host_name();
}

}  // namespace ebb::daemon
