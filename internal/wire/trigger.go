package wire

// Trigger is what started a run, if no person or parent did: a schedule, or a webhook's delivery.
type Trigger struct {
	Schedule string `json:"schedule,omitempty"`
	Webhook  string `json:"webhook,omitempty"`
	// Delivery is the host's id for it.
	Delivery string `json:"delivery,omitempty"`
}

// Scheme is a way in which a sender proves that it knows a webhook's secret.
type Scheme string

// The schemes.
const (
	SchemeGitHub           Scheme = "github"
	SchemeGitLab           Scheme = "gitlab"
	SchemeStandardWebhooks Scheme = "standard_webhooks"
	SchemeBearer           Scheme = "bearer"
)

// Webhook declares an entrance of a workflow. The host checks requests, so Secret is only a name.
type Webhook struct {
	Name   string `json:"name"`
	Scheme Scheme `json:"scheme"`
	Secret string `json:"secret"`
}

// WebhookRequest is a delivery, as its handler gets it.
type WebhookRequest struct {
	// Key is the host's id for the delivery, and ID the sender's.
	Key    string              `json:"key"`
	ID     string              `json:"id"`
	Header map[string][]string `json:"header"`
	Body   []byte              `json:"body,omitempty"`
}
