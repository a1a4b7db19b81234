// This tab's flight. Commands go to the server one at a time, so that they happen in the order given.

import { showView } from "./display.js";
import { byId, request, showError, showText } from "./page.js";

export class Flight {
  #waiting = [];
  #isBusy = false;
  #isClosed = false;
  #timer = null;

  /** `onView` is called with each view that a command gives. */
  constructor(description, mode, onView) {
    [this.isPlayback, this.onView] = [mode === "expert" || mode === "run", onView];
    this.description = { trail: [description.view.point], blocked_steps: [], ...description };
    this.view = description.view;
    this.wantedStep = 0;
  }

  get isIdle() {
    return !this.#isBusy;
  }

  draw() {
    showView(this.description, this.view);
    byId("scrubber").value = this.wantedStep;
    byId("play-label").textContent = this.#timer ? "Pause" : "Play";
  }

  command(command) {
    this.#waiting.push(command);
    this.#work();
  }

  /** Only the newest step that was asked for matters. */
  seek(step) {
    this.wantedStep = Math.min(Math.max(step, 0), this.description.last_step);
    this.#waiting = [{ step: this.wantedStep }];
    this.#work();
  }

  scrub(step) {
    this.pause();
    this.seek(step);
  }

  togglePlay() {
    if (this.#timer) return this.pause();
    if (this.wantedStep === this.description.last_step) this.seek(0);
    const wait = () => (this.#timer = setTimeout(tick, 1000 / byId("speed").value));
    const tick = () => {
      if (this.isIdle) this.seek(this.wantedStep + 1);
      return this.wantedStep < this.description.last_step ? wait() : this.pause();
    };
    wait();
    this.draw();
  }

  pause() {
    clearTimeout(this.#timer);
    this.#timer = null;
    byId("play-label").textContent = "Play";
  }

  close() {
    this.pause();
    this.#isClosed = true;
    request(`flights/${this.description.id}`, "DELETE").catch(() => {}); // a server that has gone holds nothing
  }

  async #work() {
    if (this.#isBusy) return;
    this.#isBusy = true;
    try {
      while (this.#waiting.length && !this.#isClosed && (this.isPlayback || !this.view.ending)) {
        const view = await request(`flights/${this.description.id}`, "POST", this.#waiting.shift());
        if (!this.#isClosed) this.#receive(view);
      }
    } catch (error) {
      if (!this.#isClosed) {
        this.pause();
        showError(error);
      }
    } finally {
      [this.#isBusy, this.#waiting] = [false, []];
    }
  }

  #receive(view) {
    const { trail, blocked_steps: blockedSteps } = this.description;
    if (!this.isPlayback) {
      // A jump is not flown, so the line starts again.
      if (view.action === "JUMP" && !view.blocked) [trail.length, blockedSteps.length] = [0, 0];
      trail.push(view.point);
      if (view.blocked) blockedSteps.push(trail.length - 1);
    }
    this.view = view;
    showText("problem", null);
    this.draw();
    this.onView(view);
  }
}
