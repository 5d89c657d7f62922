#pragma once

#include "control.hpp"
#include "ebb/model/worker.hpp"
#include "port_watch.hpp"
#include "room.hpp"
#include "scheduler.hpp"

namespace ebb::dask {

// What a drain needs of its probe.
struct DrainTools {
  Naming naming;
  Duration timeout{};
  std::function<Task<State>()> read;
  PortWatch* port = nullptr;
};

// Three of the intervals between heartbeats that Dask gives a cluster of this size, or more.
inline Duration longest_silence(std::size_t workers) { return (workers < 50 ? 3s : 6s) + 15ms * workers; }

// Takes each worker as far as it can go now. It is closed, and once it runs nothing it hands its results over
// and is removed. One that must stay is open again afterwards. Nothing is remembered between two calls.
Task<DrainRefusals> drain_workers(std::shared_ptr<Control> control, DrainTools tools, Names workers);
Task<> reopen_workers(std::shared_ptr<Control> control, DrainTools tools, Names workers);
// The HTTP API can neither close a worker nor tell of a shuffle, so it serves only while no task runs at all.
Task<DrainRefusals> drain_by_api(Scheduler* scheduler, DrainTools tools, Names workers);

}  // namespace ebb::dask
