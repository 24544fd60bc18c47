#include "bindings/curves.hpp"
#include "petkin/linear/basis_srtm.hpp"
#include "petkin/linear/pursuit.hpp"
#include "petkin/linear/regression.hpp"
#include "petkin/linear/running_integral.hpp"
#include "petkin/linear/spectrum.hpp"

namespace petkin::bindings {
namespace {

using Values = Dense<double>;

std::vector<double> doubles(py::handle owner, const char* name) {
  return to_vector(owner.attr(name).cast<Values>());
}

Frames to_frames(py::handle frames) {
  return {doubles(frames, "start"), doubles(frames, "duration")};
}

/// From a petkin.models.linear.Job.
struct Job {
  Job(py::handle job, Index quantities, Index shape_rows)
      : curves(view_curves(job.attr("curves"))) {
    const py::object settings = job.attr("settings");
    const py::object noise = settings.attr("noise");
    weighting = {to_frames(job.attr("frames")),
                 {doubles(noise, "constant"), doubles(noise, "proportional")},
                 doubles(job, "typical"),
                 settings.attr("nan_is_missing").cast<bool>()};
    const py::object estimates = job.attr("out");
    const auto rows = [&](const char* name, Index height) {
      return view_rows<float>(estimates.attr(name), height, curves.count);
    };
    out.estimate = rows("estimate", quantities);
    out.sd = rows("sd", quantities);
    out.status = reinterpret_cast<Status*>(
        view_rows<std::uint8_t>(estimates.attr("status"), 1, curves.count).data);
    out.degrees_of_freedom = rows("degrees_of_freedom", 1).data;
    shape = rows("shape", shape_rows);
    how = execution(job.attr("threads").cast<int>(), job.attr("progress"));
  }

  Curves curves;
  Weighting weighting;
  Posteriors out;
  Rows<float> shape;
  Execution how;
};

void regress(py::handle given, int form, const Values& columns, const Values& offset,
             Index first_frame, bool unweighted_plot, const Values& outcomes) {
  Regression regression{
      static_cast<Regression::Form>(form), {}, to_vector(offset), first_frame, unweighted_plot, {}};
  for (Index c = 0; c < columns.shape(0); ++c) {
    regression.columns.emplace_back(columns.data(c), columns.data(c) + columns.shape(1));
  }
  for (Index q = 0; q < outcomes.shape(0); ++q) {
    Regression::Outcome& outcome = regression.outcomes.emplace_back();
    for (int i = 0; i < 4; ++i) {
      outcome.above[i] = outcomes.at(q, i);
      outcome.below[i] = outcomes.at(q, 4 + i);
    }
    outcome.shift = outcomes.at(q, 8);
  }
  const Job job(given, outcomes.shape(0), 1);
  const py::gil_scoped_release release;
  fit_regression(regression, job.weighting, job.curves, job.out, job.shape.data, job.how);
}

void basis_srtm(py::handle given, const Values& time, const Values& values, const Values& rates) {
  const BasisSrtm model{{to_vector(time), to_vector(values)}, to_vector(rates)};
  const Job job(given, 3, 0);
  const py::gil_scoped_release release;
  fit_basis_srtm(model, job.weighting, job.curves, job.out, job.how);
}

void spectrum(py::handle given, const Values& basis, const Values& rates, bool reference,
              double blood_volume, const Values& offset) {
  const Spectrum model{to_vector(basis), to_vector(rates), reference, blood_volume,
                       to_vector(offset)};
  const Job job(given, 3, Spectrum::kShapeRows);
  const py::gil_scoped_release release;
  fit_spectrum(model, job.weighting, job.curves, job.out, job.shape, job.how);
}

Dense<float> pursue(py::handle listed, const Values& basis, const Values& weights, double mu,
                    bool non_negative, bool leave_out, int threads) {
  const Curves curves = view_curves(listed);
  Dense<float> fitted({curves.frames, curves.count});
  const Rows<float> rows{fitted.mutable_data(), curves.count};
  const Pursuit problem{view(basis), view(weights), mu, non_negative, leave_out};
  const Execution how = execution(threads, Py_None);
  {
    const py::gil_scoped_release release;
    basis_pursuit(problem, curves, rows, how);
  }
  return fitted;
}

const Subject kLinear([](py::module_& module) {
  module.def("running_integral", [](py::handle frames) {
    const RunningIntegral integral(to_frames(frames));
    return py::make_tuple(integral.later, integral.own, integral.bend);
  });
  module.def("fit_regression", regress);
  module.def("fit_basis_srtm", basis_srtm);
  module.attr("SPECTRUM_SHAPE_ROWS") = Spectrum::kShapeRows;
  module.def("fit_spectrum", spectrum);
  module.def("basis_pursuit", pursue);
});

}  // namespace
}  // namespace petkin::bindings
