// Starts the page with the pocket model that lies in the same file.
import { start } from "./classify.js";
import { Pocket } from "./pocket.js";

start(() => new Pocket(JSON.parse(document.getElementById("pocket").textContent)));
