// The browser of the console's tests, its benchmark and its screenshot. playwright-core brings none of its own.
import { type Browser, chromium } from "playwright-core";
import { isExecutable, onPath } from "../internal/local-servers/commands.ts";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];

/** This list replaces Playwright's, so it repeats those of its features that call other hosts. */
const DISABLED_FEATURES = [
  ...["AimEnabled", "HttpsUpgrades", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying"],
  ...["OptimizationHints", "PreconnectToSearch"],
  // These start processes for each window that a headless browser never uses, which doubles a tab's cost.
  ...["InitialWebUI", "PreloadTopChromeWebUI", "SpareRendererForSitePerProcess"],
  ...["WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "WebUIOmniboxPopup"],
];

export function launchChromium(): Promise<Browser> {
  const chosen = process.env.CHROMIUM_BIN;
  const candidates = chosen
    ? [chosen, ...onPath(chosen, process.env)]
    : NAMES.flatMap((name) => onPath(name, process.env));
  const executablePath = candidates.find(isExecutable);
  if (!executablePath) {
    const problem = chosen ? `CHROMIUM_BIN is set, but ${chosen} is not a program` : "chromium is not on the PATH";
    throw new Error(`${problem}. Install it, as with \`apt-get install chromium\`, or set CHROMIUM_BIN to its path.`);
  }
  return chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--disable-lcd-text", `--disable-features=${DISABLED_FEATURES}`],
  });
}
