#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "ebb/policy/reader.hpp"
#include "ebb/policy/writers.hpp"

namespace ebb::policy {

using Variables = std::map<std::string, std::string>;
using SecretFiles = std::map<std::string, std::filesystem::path>;  // by variable

// The names that may stand in braces in a scaler's commands and templates.
const Names& worker_placeholders();

// Replaces each {name} that `values` knows, in one pass, so that a value stays text. Other braces stay.
std::string expand(std::string_view text, const Variables& values);
Names expand(const Names& arguments, const Variables& values);
bool mentions(const Names& arguments, std::string_view placeholder);
// What is wrong with `text`, if it holds a near miss of one of the placeholders.
std::optional<std::string> misspelt_placeholder(std::string_view text, const Names& placeholders);

// An argument list. A program given by a relative path is found from the policy file.
Names read_command(const Field& field, const Names& placeholders, RunsAs use = RunsAs::daemon);
// Values written as {file: F} go to `secrets`. Without that they are errors, as the variables are a worker's.
Variables read_environment(const Field& field, SecretFiles* secrets = nullptr);

}  // namespace ebb::policy
