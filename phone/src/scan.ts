// Reads a QR code through the camera. On iOS, a link from the camera's own app would open outside this one.

import { decodeQR } from "qr/decode.js";

const LOOK_EVERY_MS = 120;

function codeIn(video: HTMLVideoElement, canvas: HTMLCanvasElement): string | undefined {
  [canvas.width, canvas.height] = [video.videoWidth, video.videoHeight];
  try {
    const context = canvas.getContext("2d", { willReadFrequently: true });
    context?.drawImage(video, 0, 0);
    return context ? decodeQR(context.getImageData(0, 0, canvas.width, canvas.height)) : undefined;
  } catch {
    return undefined;
  }
}

/** Gives `seen` each code that comes into view, until `signal` ends it. */
export async function scan(video: HTMLVideoElement, seen: (text: string) => void, signal: AbortSignal): Promise<void> {
  const wanted = { video: { facingMode: "environment", width: { ideal: 1280 } } };
  const camera = await navigator.mediaDevices.getUserMedia(wanted).catch(() => {
    throw new Error("the camera cannot be used; allow it for this app, or paste the code");
  });
  try {
    video.srcObject = camera;
    const canvas = document.createElement("canvas");
    while (!signal.aborted) {
      const text = codeIn(video, canvas);
      if (text !== undefined) seen(text);
      await new Promise((resolve) => setTimeout(resolve, LOOK_EVERY_MS));
    }
  } finally {
    for (const track of camera.getTracks()) track.stop();
  }
}
