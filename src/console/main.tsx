import "./no-eval.ts";
import "./styles/theme.css";
import "./styles/frame.css";
import "./styles/parts.css";
import "./styles/workspace.css";
import "./styles/record.css";
import "./styles/reports.css";
import { createRoot } from "react-dom/client";
import { App } from "./app.tsx";

const root = document.getElementById("console");
if (root) createRoot(root).render(<App />);
