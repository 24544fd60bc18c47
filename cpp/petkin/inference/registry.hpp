// Finds the solvers that were compiled for a kind of model.
#pragma once

#include "petkin/inference/fit.hpp"

namespace petkin {

struct Engine {
  Description description;
  decltype(&petkin::predict) predict;
  decltype(&petkin::fit_variational) fit_variational;
  decltype(&petkin::fit_metropolis) fit_metropolis;
};

/// Each file in petkin/models defines one of these, which makes its model known by name.
struct KnownModel {
  KnownModel(std::string_view kind, const Engine& engine);
};

}  // namespace petkin
