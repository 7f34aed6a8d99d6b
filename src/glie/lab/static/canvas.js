// Canvas helpers.

/** Clear `canvas` and scale it to CSS pixels. Return its context, its size and drawing functions. */
export function prepareCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [pixelWidth, pixelHeight] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== pixelWidth || canvas.height !== pixelHeight)
    Object.assign(canvas, { width: pixelWidth, height: pixelHeight });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  Object.assign(context, { textBaseline: "middle", lineJoin: "round", lineCap: "round" });
  const { fontSize, fontFamily } = getComputedStyle(document.documentElement);

  function drawText(text, x, y, size, color, textAlign = "center", weight = 400) {
    const font = `${weight} ${size.toFixed(1)}px ${fontFamily}`;
    Object.assign(context, { font, fillStyle: color, textAlign });
    context.fillText(text, x, y);
  }

  function drawPolyline(points, color, lineWidth, dashes = []) {
    context.beginPath();
    for (const [x, y] of points) context.lineTo(x, y);
    Object.assign(context, { strokeStyle: color, lineWidth });
    context.setLineDash(dashes);
    context.stroke();
    context.setLineDash([]);
  }

  const drawLine = (start, end, color) => drawPolyline([start, end], color, 1);
  return { context, width, height, rem: parseFloat(fontSize), drawText, drawPolyline, drawLine };
}
