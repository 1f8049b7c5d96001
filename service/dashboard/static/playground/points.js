// Sets of points to start from. A point is {x: [x1, x2], y: ±1}, within the square from −1 to 1.

/** Park and Miller's generator, so that a preset is the same every time. */
function uniform(seed) {
  return () => (seed = (seed * 48271) % 2147483647) / 2147483647;
}

function clouds(centres, radius, count) {
  const random = uniform(20_240_607);
  return Array.from({ length: count }, (_, at) => {
    const [x1, x2, y] = centres[at % centres.length];
    const [distance, angle] = [radius * Math.sqrt(random()), 2 * Math.PI * random()];
    return { x: [x1 + distance * Math.cos(angle), x2 + distance * Math.sin(angle)], y };
  });
}

export const PRESETS = {
  Separable: () =>
    clouds(
      [
        [-0.45, 0.05, -1],
        [0.35, 0.5, 1],
      ],
      0.42,
      24,
    ),
  Overlapping: () =>
    clouds(
      [
        [-0.25, -0.15, -1],
        [0.25, 0.15, 1],
      ],
      0.62,
      40,
    ),
  XOR: () =>
    clouds(
      [
        [-0.5, -0.5, -1],
        [-0.5, 0.5, 1],
        [0.5, 0.5, -1],
        [0.5, -0.5, 1],
      ],
      0.3,
      32,
    ),
  Empty: () => [],
};
