#pragma once

#include "site.hpp"

namespace ebb::ec2 {

// The parameters of RunInstances for all of a batch, but for the counts. Throws Failure.
Query launch_query(const Recipe& recipe, const runtime::Context& context, const runtime::Batch& batch,
                   const Choice& choice);

// Starts a batch, by trying one choice after another for the workers that have no instance yet.
class Launcher {
 public:
  Launcher(const Recipe& recipe, const runtime::Context& context, Site& site, runtime::Batch batch)
      : recipe_(recipe), context_(context), site_(site), batch_(std::move(batch)) {}

  Task<std::vector<StartResult>> run();

 private:
  // Workers for one request.
  struct Part {
    Names workers;
    const Names* job = nullptr;  // all its nodes, if these must be in one subnet, and start all or none
  };

  [[nodiscard]] std::vector<Part> parts() const;
  [[nodiscard]] std::vector<Choice> choices_for(const Part& part) const;
  Task<> start(Part part);
  // Takes those that it has started out of the part.
  Task<> request(Part* part, Choice choice);
  Task<std::vector<Instance>> send_until_answered(Query query, Names workers);
  void fail(const Names& workers, StartResult::Outcome outcome, const std::string& problem);

  const Recipe& recipe_;
  const runtime::Context& context_;
  Site& site_;
  runtime::Batch batch_;
  std::map<std::string, StartResult> results_;
};

}  // namespace ebb::ec2
