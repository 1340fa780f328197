// RUN: tenon opt --split-input-file --verify-diagnostics %s

func.func @reads_outside() {
  // expected-error @+1 {{`steps` that lead from that to its result}}
  %w = "tenon.parameter"() {name = "w", source = tensor<4xf32>,
      steps = [{gather = affine_map<(i) -> (i + 1)>, shape = array<i64: 4>}]} : () -> tensor<4xf32>
  return
}

// -----

func.func @other_result() {
  // expected-error @+1 {{`steps` that lead from that to its result}}
  %w = "tenon.parameter"() {name = "w", source = tensor<4xf32>} : () -> tensor<5xf32>
  return
}

// -----

func.func @no_origin() {
  // expected-error @+1 {{needs an origin}}
  %w = "tenon.parameter"() {source = tensor<4xf32>} : () -> tensor<4xf32>
  return
}
