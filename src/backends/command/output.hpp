#pragma once

#include "ebb/io/child.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/worker.hpp"

// What the site's commands print.
namespace ebb::command {

// Secrets are masked before the output is shortened, which could cut one in two.
std::string describe(io::Exit exit);
std::vector<StartResult> read_start(const Names& names, const io::Exit& exit);

// A node's name is used again, and a provider goes on listing the machines that had it before. So `ended` is
// news of such a name only if there is one more such line than when its machine was last listed.
class ListReader {
 public:
  explicit ListReader(Naming naming) : naming_(std::move(naming)) {}

  std::vector<Listed> read(std::string_view output, Moment now);

 private:
  Naming naming_;
  std::map<std::string, int> predecessors_;
};

}  // namespace ebb::command
