#pragma once

#include <CLI/App.hpp>

#include "ebb/model/text.hpp"

namespace ebb::cli {

// What the last of `words`, the arguments typed so far, could become. Nothing where a file's name belongs.
Names complete(const CLI::App& program, const Names& words);

}  // namespace ebb::cli
