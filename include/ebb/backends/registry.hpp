#pragma once

#include "ebb/io/async.hpp"
#include "ebb/policy/load.hpp"

// All that the rest of ebb knows of the outside systems.
namespace ebb::backends {

// Where `ebb init` looks; in the usual places if none is given.
struct InitOptions {
  std::string name;
  bool slurm = false;
  std::filesystem::path start;
  std::filesystem::path stop;
  std::string dask;
  std::filesystem::path kubeconfig;
  std::string space;
};

// A system's part of `ebb init`.
struct Drafter {
  const char* subject;
  bool (*is_asked_for)(const InitOptions&);
  // Gives the YAML of one pool, or throws Failure to say why not.
  io::Task<std::string> (*draft)(InitOptions);
};

// What a back end adds to ebb.
struct Registry {
  policy::Schema schema;
  std::vector<Drafter> drafters;
  std::map<std::string, io::Task<> (*)()> hooks;  // the commands that the system itself runs
};

const Registry& registry();
inline const policy::Schema& schema() { return registry().schema; }

}  // namespace ebb::backends
