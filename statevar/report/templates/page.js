// The video player, the coordinate sliders, and the SVG download links.

const CANVAS_SIZE = 480; // pixels on the longer side
const $ = (selector, root = document) => root.querySelector(selector);

for (const link of document.querySelectorAll("a[download$='.svg']")) {
  link.href = $("img", link.closest("figure")).src;
}

// Return a function that draws one tile of the sprite sheet in `canvas`, with optional keypoints.
async function createTileRenderer(canvas) {
  const { width, height, columnCount } = JSON.parse(canvas.dataset.layout);
  const sheet = $("img", canvas);
  await sheet.decode();
  canvas.width = (CANVAS_SIZE * width) / Math.max(width, height);
  canvas.height = (CANVAS_SIZE * height) / Math.max(width, height);
  const context = canvas.getContext("2d");
  Object.assign(context, { fillStyle: "#f0e442", lineWidth: 2 });
  return (index, keypoints = [], importance = []) => {
    const origin = [(index % columnCount) * width, Math.floor(index / columnCount) * height];
    context.drawImage(sheet, ...origin, width, height, 0, 0, canvas.width, canvas.height);
    for (const [i, [x, y]] of keypoints.entries()) {
      context.beginPath();
      context.arc(x * canvas.width, y * canvas.height, 3 + 6 * importance[i], 0, 2 * Math.PI);
      context.fill();
      context.stroke();
    }
  };
}

async function initializeSlider(figure) {
  const drawPose = await createTileRenderer($("canvas", figure));
  const input = $("input", figure);
  const values = JSON.parse(figure.dataset.values);
  input.oninput = () => {
    drawPose(input.valueAsNumber);
    $("output", figure).value = Number(values[input.value].toPrecision(3));
  };
  input.oninput();
}

async function initializePlayer(section) {
  const { times, isInSeconds, keypoints, importance, axesExtent } = JSON.parse(section.dataset.player);
  const canvases = [$("#input-frame"), $("#reconstruction")];
  const [drawInput, drawReconstruction] = await Promise.all(canvases.map(createTileRenderer));
  const [seekBar, playButton, cursor] = [$("#seek-bar"), $("#play-button"), $("#cursor")];
  const duration = times.at(-1) - times[0];
  let isPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  let nextFrameMs = 0;

  // Return the x position of `time` in the time series figure, as a fraction of its width.
  function computeCursorPosition(time) {
    const [left, right] = axesExtent;
    return left + ((right - left) * (time - times[0])) / duration;
  }

  function showFrame(index) {
    seekBar.value = index;
    drawInput(index, keypoints[index], importance);
    drawReconstruction(index);
    $("#time").value = times[index].toFixed(isInSeconds ? 3 : 0);
    if (cursor) cursor.style.left = `${100 * computeCursorPosition(times[index])}%`;
  }

  function setPlaying(value) {
    isPlaying = value;
    playButton.textContent = isPlaying ? "Pause" : "Play";
  }

  // Play in real time, with the rate clamped to between 10 and 60 frames per second.
  const sourceInterval = isInSeconds ? duration / (times.length - 1) : 1 / 30;
  const frameIntervalMs = 1000 * Math.min(Math.max(sourceInterval, 1 / 60), 1 / 10);
  function advancePlayback(nowMs) {
    if (isPlaying && nowMs >= nextFrameMs) {
      nextFrameMs = Math.max(nextFrameMs + frameIntervalMs, nowMs);
      showFrame((seekBar.valueAsNumber + 1) % times.length);
    }
    requestAnimationFrame(advancePlayback);
  }

  function pauseAtFrame(index) {
    setPlaying(false);
    showFrame(index);
  }

  playButton.onclick = () => setPlaying(!isPlaying);
  seekBar.oninput = () => pauseAtFrame(seekBar.valueAsNumber);
  cursor?.parentElement.addEventListener("click", (event) => {
    const clickPosition = event.offsetX / event.currentTarget.clientWidth;
    const distances = times.map((time) => Math.abs(computeCursorPosition(time) - clickPosition));
    pauseAtFrame(distances.indexOf(Math.min(...distances)));
  });
  setPlaying(isPlaying);
  showFrame(0);
  requestAnimationFrame(advancePlayback);
}

document.querySelectorAll(".slider").forEach(initializeSlider);
document.querySelectorAll("#playback").forEach(initializePlayer);
