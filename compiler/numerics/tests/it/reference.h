// What the C library lacks as a reference, by slow and plain methods in long double.

#include <complex.h>
#include <math.h>

#define PARTS(x, y) __builtin_complex((long double)(x), (long double)(y))

typedef long double real;

static long double complex cexpm1l(long double complex z) {
  real x = creall(z), y = cimagl(z);
  return fabsl(x) < 1 ? PARTS(expm1l(x) * cosl(y) - 2 * powl(sinl(y / 2), 2), expl(x) * sinl(y)) : cexpl(z) - 1;
}

static long double complex clog1pl(long double complex z) {
  real x = creall(z), y = cimagl(z);
  return cabsl(z) < 0.5 ? PARTS(log1pl(fmal(y, y, 2 * x) + x * x) / 2, cargl(1 + z)) : clogl(1 + z);
}

// Newton's method from zero, where it cannot overshoot.
static real erfinvl(real x) {
  real a = fabsl(x), y = 0;
  if (!(a < 1)) return a == 1 ? x * INFINITY : NAN;
  for (int step = 0; step < 50; step++) {
    y += (a < 0.5 ? a - erfl(y) : erfcl(y) - (1 - a)) * expl(y * y) * sqrtl(acosl(-1)) / 2;
  }
  return copysignl(y, x);
}

// The power series, or for a large argument the asymptotic one.
static real i1el(real x) {
  real a = fabsl(x), sum = 0, term = a < 40 ? a / 2 * expl(-a) : 1 / sqrtl(2 * acosl(-1) * a);
  for (int k = 1; k < 80; k++) {
    sum += term;
    term *= a < 40 ? a * a / (4 * k * (k + 1)) : ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k * a);
  }
  return copysignl(sum, x);
}

static real digammal(real x) {
  real sum = 0;
  for (; x < 400; x++) sum += 1 / x;
  return logl(x) - 1 / (2 * x) - 1 / (12 * x * x) + 1 / (120 * powl(x, 4)) - 1 / (252 * powl(x, 6)) - sum;
}

static real zetal(real s, real q) {
  real w = q + 400, c = s / w, d = c * (s + 1) * (s + 2) / (w * w), e = d * (s + 3) * (s + 4) / (w * w);
  real sum = powl(w, -s) * (w / (s - 1) + 0.5 + c / 12 - d / 720 + e / 30240);
  for (int k = 399; k >= 0; k--) sum += powl(q + k, -s);
  return sum;
}
