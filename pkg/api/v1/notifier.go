package v1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Notifier sends messages about what happens to a webhook or to Slack.
type Notifier struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Spec says what to send, and where.
	Spec NotifierSpec `json:"spec"`
	// Status says how delivery goes. Skein writes it.
	Status NotifierStatus `json:"status,omitzero"`
}

// NotifierSpec says what to send, and where.
type NotifierSpec struct {
	// URL is where messages are posted. It is kept in a Secret, since its path is often the credential.
	URL SecretValue `json:"url"`
	// Format is webhook (the default) or slack.
	Format NotifierFormat `json:"format,omitempty"`
	// SigningKey signs each request as Standard Webhooks describes. The key is whsec_ and then base64.
	SigningKey *SecretValue `json:"signingKey,omitempty"`
	// Events lists any of Trouble, Rollouts and Scaling. Default: Trouble and Rollouts.
	Events []Topic `json:"events,omitempty"`
	// Fleets lists patterns for the names of fleets, such as shop-*. Default: all, with the cluster's own trouble. Trouble that holds back every fleet, such as a freeze, is always sent.
	Fleets []string `json:"fleets,omitempty"`
}

// SecretValue is a value that is kept in a Secret.
type SecretValue struct {
	// Secret names the Secret and the key.
	Secret SecretKey `json:"secret"`
}

// NotifierFormat names the form of a request's body.
type NotifierFormat string

// The formats.
const (
	FormatWebhook NotifierFormat = "webhook"
	FormatSlack   NotifierFormat = "slack"
)

// Topic is a class of messages that a notifier can ask for.
type Topic string

// The topics.
const (
	TopicTrouble  Topic = "Trouble"
	TopicRollouts Topic = "Rollouts"
	TopicScaling  Topic = "Scaling"
)

// NotifierStatus says how delivery goes.
type NotifierStatus struct {
	// Backlog counts the messages that wait to be delivered.
	Backlog int32 `json:"backlog"`
	// Dropped counts the messages that were ever lost to a full backlog.
	Dropped int64 `json:"dropped,omitempty"`
	// Refused counts the messages that were ever set aside, because the receiver refused them and took later ones.
	Refused int64 `json:"refused,omitempty" level:"3"`
	// LastDelivery is the last message that the receiver accepted.
	LastDelivery *Delivery `json:"lastDelivery,omitempty"`
	// Waiting says why the backlog does not move.
	Waiting []Wait `json:"waiting,omitempty"`
}

// Delivery records a message that a receiver accepted.
type Delivery struct {
	// At is when.
	At metav1.Time `json:"at"`
	// ID is the request's webhook-id header.
	ID string `json:"id"`
	// Type is the message's type.
	Type NotificationType `json:"type"`
	// Reason is the message's reason.
	Reason string `json:"reason"`
}

// Notification is the body of a webhook.
type Notification struct {
	Type NotificationType `json:"type"`
	// Timestamp is when it happened, however late it is delivered.
	Timestamp time.Time        `json:"timestamp"`
	Data      NotificationData `json:"data"`
}

// NotificationType says what sort of news a message is.
type NotificationType string

// The types of Notification.
const (
	NotifyTrouble      NotificationType = "trouble"
	NotifyTroubleEnded NotificationType = "trouble.ended"
	NotifyRollout      NotificationType = "rollout"
	NotifyScaling      NotificationType = "scaling"
	NotifyTest         NotificationType = "test"
)

// NotificationData says what happened, and to what.
type NotificationData struct {
	// Fleet and Kind name a top-level owner. They are empty for news of the cluster itself.
	Fleet string `json:"fleet"`
	Kind  string `json:"kind,omitempty"`
	// Object names the server or the notifier that trouble is with, as in server/ctl-2.
	Object string `json:"object,omitempty" level:"3"`
	// Reason is the Event's or the wait's own.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Count is how many occurrences a merged message stands for, and Fleets names their fleets. The other fields describe the last.
	Count  int      `json:"count,omitempty"`
	Fleets []string `json:"fleets,omitempty"`
}

// ActionTest has a notifier send a test message.
const ActionTest Action = "test"
