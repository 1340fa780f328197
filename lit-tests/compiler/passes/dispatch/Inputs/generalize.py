"""Prints two functions, each of nine kernels that differ only in a few numbers."""

COUNT = 9
ROW = "tensor<1x1xf32>"

print(f"func.func @scaled_rows(%x: tensor<{COUNT}x1xf32>) -> ({', '.join([ROW] * COUNT)}) {{")
for i in range(COUNT):
    print(f"  %row{i} = stablehlo.slice %x [{i}:{i + 1}, 0:1] : (tensor<{COUNT}x1xf32>) -> {ROW}")
    print(f"  %factor{i} = stablehlo.constant dense<{i - 2.5}> : {ROW}")
    print(f"  %y{i} = stablehlo.multiply %row{i}, %factor{i} : {ROW}")
print(f"  return {', '.join(f'%y{i}' for i in range(COUNT))} : {', '.join([ROW] * COUNT)}\n}}")

parts = [f"tensor<{i + 1}x{i % 2 + 1}xi32>" for i in range(COUNT)]
flat = [f"tensor<{(i + 1) * (i % 2 + 1)}xi32>" for i in range(COUNT)]
print(f"func.func @joined({', '.join(f'%x{i}: {part}' for i, part in enumerate(parts))}) -> tensor<65xi32> {{")
for i in range(COUNT):
    print(f"  %flat{i} = stablehlo.reshape %x{i} : ({parts[i]}) -> {flat[i]}")
operands = ", ".join(f"%flat{i}" for i in range(COUNT))
print(f"  %all = stablehlo.concatenate {operands}, dim = 0 : ({', '.join(flat)}) -> tensor<65xi32>")
print("  return %all : tensor<65xi32>\n}")
